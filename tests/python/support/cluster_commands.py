"""Command lines that must print and write on a cluster what they do in one process."""

import gzip
import os
import pickle
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from cluster_cases import blobs, people
from orefold._cli import main
from orefold._cli.output import write_table

COMMANDS = {
    "kmeans": "kmeans '../parts/*.parquet' -k 2..3 --set max_iter=3 --json -o labels.csv --model kmeans.ofm "
    "--report kmeans.html",
    "predict": "predict kmeans.ofm ../rows.csv --scores --keep w",
    "neighbors": "neighbors ../rows.npy --queries ../rows.npy -k 2",
    "mixture": "mixture ../people.csv -k 2 --exclude code --set max_iter=2 --set n_init=1 -o classes.csv",
    "bayes": "train bayes ../people.csv ../more.csv.gz --target kind --test ../people.csv --json -o kinds.csv",
    "knn": "train knn ../people.csv --target kind --on-missing drop --exclude club --model knn.ofm",
    "tree": "train tree ../people.csv --target kind --max-depth 2 --report tree.html",
    "boost": "train boost ../people.csv --target kind --max-iter 3 --report boost.html --model boost.ofm",
    "forest": "train forest ../people.csv --target kind --trees 4 --max-depth 4 -o forest.csv --model forest.ofm",
    "reasons": "predict boost.ofm ../people.csv --explain",
    "quantiles": "train boost '../parts/*.parquet' --target w --max-iter 3 --quantile 0.2,0.5 --test ../rows.csv "
    "--json -o quantiles.csv --report quantiles.html",
    "knn means": "train knn ../rows.csv --target w --json -o means.csv",
    "network": "train mlp '../parts/*.parquet' --target w --derive 'w=300000 + 50000 * w' --solver lbfgs --hidden 3 "
    "--max-iter 5",
    "itemsets": "itemsets ../baskets.txt --min-count 20",
    "rules": "rules ../people.csv --transaction code --item town --min-count 2 --min-confidence 0.1 "
    "--report rules.html",
    "build": "cube build people.cube ../people.csv --dimensions code,club --measures spend",
    "append": "cube append people.cube ../more.csv.gz --batch-id more --quiet",
    "half a log": "cube build log.cube ../log.csv ../log.csv --dimensions day --measures n --decimal , --thousands .",
    "longer log": "cube append log.cube ../log-longer.csv ../log.csv",
    "later log": "cube append log.cube ../log-later.csv",
    "known log": "cube append log.cube ../log-longer.csv ../log-later.csv",
    "no label": "train bayes ../unlabelled.csv --target z",
    "no transaction": "itemsets ../unlabelled.csv --transaction z --item w --min-count 1",
    "one-hot": "itemsets ../amounts.csv --min-count 5",
    "filtered": "kmeans ../rows.csv -k 2 --where 'w > 0' --derive 'z=z * w' --json "
    "-o kept.csv --keep z,x --model derived.ofm",
    "derived again": "predict derived.ofm '../parts/*.parquet' --keep z",
    "filtered cube": "cube build some.cube ../people.csv --where 'spend > 1' --derive 'big=spend > 4' --dimensions big",
    "filtered append": "cube append some.cube ../more.csv.gz",
    "failing row": "kmeans ../unlabelled.csv -k 2 --where 'z = 2' --derive 'w=(w - z)::UINTEGER'",
    "bad line": "kmeans ../bad.csv -k 2",
    "skipped line": "kmeans ../bad.csv -k 2 --on-bad-lines skip --json -o unskipped.csv",
    "partitions": "kmeans ../hive -k 2 --where 'part > 0' --columns x,part --keep part --json -o partitions.csv",
    "partitioned cube": "cube build hive.cube ../hive --dimensions part --measures x",
    "known partitions": "cube append hive.cube ../hive",
    "JSON array": "kmeans ../rows.json -k 2 --json",
    "workbook": "kmeans ../rows.xlsx -k 2 --json",
    "zoned log": "cube build web.cube ../access.log --dimensions ts:day --measures bytes --timezone Asia/Kolkata",
}


def write_inputs(folder):
    rows, _ = blobs()
    np.save(folder / "rows.npy", rows)
    table = pa.table(dict(zip("wxyz", rows.T, strict=True)))
    (folder / "parts").mkdir()
    for name, part in (("a", table[:500]), ("b", table[:0]), ("c", table[500:])):
        pyarrow.parquet.write_table(part, folder / "parts" / f"{name}.parquet", row_group_size=70)
    keyed = table.append_column("part", pa.array(np.arange(len(table)) % 3))
    pyarrow.parquet.write_to_dataset(keyed, folder / "hive", ["part"], basename_template="{i}.parquet")
    table.to_pandas().to_json(folder / "rows.json", orient="records")
    write_table(folder / "rows.xlsx", table)
    request = '192.0.2.1 - - [31/Jan/2026:{:02}:45:00 +0000] "GET / HTTP/1.1" 200 {}\n'
    (folder / "access.log").write_text("".join(request.format(row % 24, row) for row in range(600)))
    lines = table.to_pandas().to_csv(index=False).splitlines()
    (folder / "rows.csv").write_text("\n".join(lines))
    (folder / "bad.csv").write_text("\n".join([*lines[:800], "1,2,x,4", *lines[800:]]))
    (folder / "unlabelled.csv").write_text("w,z\n" + "1,1\n" * 500 + "1,\n" + "1,2\n" * 99)
    (folder / "amounts.csv").write_text("p,q\n" + "0,1\n1,1\n" * 200 + "2,1\n" * 200)

    log = "day;n\n" + "25/01/2026;1.000\n" * 600 + "03/02/2026;12"
    (folder / "log.csv").write_text(log)
    (folder / "log-longer.csv").write_text(log + ".345\n" + "03/02/2026;1\n" * 600 + "03/02/2026;0,5\n")
    (folder / "log-later.csv").write_text("day;n\n" + "04/02/2026;2.000\n" * 10)

    # The codes pass for numbers until the last rows, and some values span lines.
    frame = people().assign(code=[f"{row % 40:02}" if row > 880 else str(row % 40) for row in range(len(rows))])
    frame["club"] = frame.club.replace("gold", 'gold\n1,"Ys",2,3,low,4\n')
    frame.to_csv(folder / "people.csv", index=False)
    (folder / "more.csv.gz").write_bytes(gzip.compress(frame[-50:].to_csv(index=False).encode()))
    baskets = [" ".join(map(str, {row % 7, row % 5, 10 + row // 300})) for row in range(900)]
    (folder / "baskets.txt").write_text("\n".join([*baskets, "tea 1"]))


def run_commands(*flags):
    """In the working folder. Gives each one's status, output and errors."""
    results = {}
    for name, command in COMMANDS.items():
        paths = [Path(f"{os.getpid()}.{kind}") for kind in ("out", "err")]
        sys.argv = ["orefold", *shlex.split(command), *flags]
        with paths[0].open("w") as out, paths[1].open("w") as err, redirect_stdout(out), redirect_stderr(err):
            try:
                main()
            except SystemExit as stopped:
                status = stopped.code
        results[name] = status, paths[0].read_text(), paths[1].read_text()
        for path in paths:
            path.unlink()
    return results


if __name__ == "__main__":
    outcomes = run_commands("--mpi")
    Path(f"../rank{sys.modules['mpi4py.MPI'].COMM_WORLD.rank}.pickle").write_bytes(pickle.dumps(outcomes))
