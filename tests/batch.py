"""The command line that the scripts of many small models share, and their spread over processes."""

import argparse
import concurrent.futures
import functools
from collections.abc import Callable, Iterator, Sequence

import library


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="an index, or part of a name")
    parser.add_argument("--target", help="a device profile")
    parser.add_argument("--storage", choices=library.STORAGES, default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--verbose", action="store_true", help="name each model before it runs")
    return parser


def faults(check: Callable[..., None], args: argparse.Namespace, item: object) -> str | None:
    if args.verbose:
        print(item, flush=True)
    try:
        check(item, device=args.device, target=args.target, storage=args.storage)
    except (AssertionError, library.Failure) as error:
        return " ".join(str(error).split())[:400] or "a wrong result"
    return None


def check_all(check: Callable[..., None], items: Sequence, args: argparse.Namespace) -> Iterator[tuple]:
    """Yields each item with what went wrong, or with None. `check` takes an item and a session's options."""
    work = functools.partial(faults, check, args)
    if args.jobs == 1:
        yield from zip(items, map(work, items), strict=True)
        return
    with concurrent.futures.ProcessPoolExecutor(args.jobs) as pool:
        yield from zip(items, pool.map(work, items, chunksize=4), strict=True)
