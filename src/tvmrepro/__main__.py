"""The program's start. Every run pays for what happens here, so it is kept short."""

import gc


def main() -> None:
    # Imports make lasting objects: collecting among them, now or at exit, finds nothing.
    gc.set_threshold(100_000)
    from tvmrepro.cli import app

    try:
        app.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
