"""The Python twins of histogram.cpp and kmeans.cpp in examples/cpp, and their answers by NumPy and math.fsum."""

import math

import numpy as np

import orefold as of

ROUNDS = 20


def bin_row(row, counts, sums):
    if 0 <= row[0] < 1:
        number = int(row[0] * 10)
        counts.update(number)
        sums.update(number, row[1])


def assign(row, centres, sums, sizes):
    nearest, least = 0, math.inf
    for centre in range(len(centres)):
        distance = 0.0
        for column in range(len(row)):
            distance += (row[column] - centres[centre, column]) ** 2
        if distance < least:
            nearest, least = centre, distance
    for column in range(len(row)):
        sums.update((nearest, column), row[column])
    sizes.update(nearest)


def first_centres(columns):
    return np.repeat([[0.25], [0.5], [0.75]], columns, axis=1)


def histogram(data):
    return np.column_stack(of.reduce(data, bin_row, of.Count(10), of.Sum(10)))


def kmeans(data, rounds=ROUNDS):
    centres = first_centres(data.n_columns)
    for _ in range(rounds):
        sums, sizes = of.reduce(data, assign, centres, of.Sum(centres.shape), of.Count(3))
        centres = sums / sizes[:, np.newaxis]
    return centres.ravel()


def true_histogram(rows):
    bins = (rows[:, 0] * 10).astype(int)
    return np.array([[np.sum(bins == number), math.fsum(rows[bins == number, 1])] for number in range(10)])


def true_kmeans(rows, rounds=ROUNDS):
    centres = first_centres(rows.shape[1])
    for _ in range(rounds):
        labels = np.square(rows[:, np.newaxis] - centres).sum(axis=2).argmin(axis=1)
        centres = np.array([[math.fsum(values) / len(values) for values in rows[labels == k].T] for k in range(3)])
    return centres.ravel()
