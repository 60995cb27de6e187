"""Print the tables of the book's benchmark page, in Markdown."""

import argparse

from tests.benchmarks import accuracy, filling, hard_cases, matrices, noise, rough, speed

TABLES = {
    table.__name__: table
    for module in (speed, accuracy, matrices, hard_cases, noise, rough, filling)
    for table in module.TABLES
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default all of: {', '.join(TABLES)}")
    parser.add_argument("--data", help="a folder with the data sets that the benchmark page names")
    parser.add_argument("--seed", type=int, default=2028)
    options = parser.parse_args()
    for name in options.tables or TABLES:
        print(f"\n## {name}\n")
        for number, row in enumerate(TABLES[name](options)):
            for cells in [row, ["---"] * len(row)] * (number == 0) + [row.values()]:
                print("|", " | ".join(map(str, cells)), "|", flush=True)
