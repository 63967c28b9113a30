"""``python -m decopt``."""

from decopt.io.cli import main

if __name__ == "__main__":
    main()
