# Writes a text file as a C++ string literal: cmake -DINPUT=FILE -DOUTPUT=FILE -P Embed.cmake
file(READ ${INPUT} text)
file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
