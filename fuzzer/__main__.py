"""`python -m fuzzer` is `fuzz`."""

from fuzzer.cli.main import main

if __name__ == "__main__":
    main()
