format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/first-look
  - caption: "Part I: the paper"
    chapters:
      - file: book/paper/model
      - file: book/paper/initialization
      - file: book/paper/descent
      - file: book/paper/distribution
      - file: book/paper/why-it-holds
      - file: book/paper/intervals
      - file: book/paper/lower-bounds
      - file: book/paper/departures
  - caption: "Part II: your data"
    chapters:
      - file: book/data/your-data
      - file: book/data/filling
      - file: book/data/prediction
      - file: book/data/factors
      - file: book/data/matrices
      - file: book/data/serology
  - caption: "Part II: the methods behind it"
    chapters:
      - file: book/data/alternating
      - file: book/data/sandwich
      - file: book/data/rank
      - file: book/data/uneven-noise
      - file: book/data/real-noise
  - caption: Reference
    chapters:
      - file: book/reference/api
      - file: book/reference/paper-api
      - file: book/reference/tensorly
      - file: book/reference/limits
      - file: book/reference/benchmarks
      - file: book/reference/equations
      - file: book/reference/notation
      - file: book/reference/contributing
      - file: book/reference/changelog
      - file: book/reference/bibliography
