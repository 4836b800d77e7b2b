"""A chat in the terminal. Ctrl-C stops an answer, /new forgets the conversation, and Ctrl-D leaves."""

import argparse
import sys
from typing import Any, get_args

import texelrt
from texelrt._session import Precision


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m texelrt.chat", description=__doc__)
    add = parser.add_argument
    add("folder", help="with the model and its tokenizer.json")
    add("--model", metavar="FILE", help="within the folder, where that has several")
    add("--device", help="its index, or a part of its name")
    add("--precision", choices=get_args(Precision))
    add("--context-length", type=int, metavar="N", help="default: the model's")
    add("--system", metavar="TEXT", help="the system message")
    for name, kind in (
        ("max-tokens", int),
        ("temperature", float),
        ("top-k", int),
        ("top-p", float),
        ("repetition-penalty", float),
        ("seed", int),
    ):
        add(f"--{name}", type=kind, metavar="N", dest=f"choice_{name.replace('-', '_')}")
    return parser.parse_args()


def answer(generator: texelrt.Generator, message: str, choices: dict[str, Any]) -> None:
    try:
        for piece in generator.chat(message, **choices):
            print(piece, end="", flush=True)
    except KeyboardInterrupt:
        pass
    finally:
        print(flush=True)
    stats = generator.stats()
    print(
        f"[{stats.reply_tokens} tokens, {stats.tokens_per_second:.1f} a second; "
        f"the first after {stats.first_token_seconds:.2f} s]",
        file=sys.stderr,
    )


def converse(args: argparse.Namespace) -> int:
    generator = texelrt.Generator(
        args.folder,
        args.model,
        device=args.device,
        precision=args.precision,
        context_length=args.context_length,
    )
    choices = {
        name.removeprefix("choice_"): value
        for name, value in vars(args).items()
        if name.startswith("choice_") and value is not None
    }
    opening = [{"role": "system", "content": args.system}] if args.system else []
    generator.messages, status = [*opening], 0
    while True:
        try:
            message = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return status
        try:
            if message.strip() == "/new":
                generator.messages = [*opening]
            elif message.strip():
                answer(generator, message, choices)
        except texelrt.Error as error:  # such as a full context, which /new cures
            print(f"texelrt: {error}", file=sys.stderr)
            status = 1


def main() -> int:
    try:
        return converse(parse())
    except KeyboardInterrupt:
        return 130
    except (texelrt.Error, ImportError, OSError, ValueError) as error:
        print(f"texelrt: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
