"""``python -m decopt``."""

from decopt.cli import main

if __name__ == "__main__":
    main()
