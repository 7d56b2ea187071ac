"""What can be checked of the manual without running it."""

import ast
import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
from manual import COMMANDS, PAGES, REFERENCE, anchors, blocks, commands_in, flags_of, inline, split
from support import ROOT

from idadv.unforeseen.attacks import ATTACKS


def unknown_flags(name, command, words):
    """`unforeseen` also takes underscores, and each attack's own parameters."""
    flags = [word.partition("=")[0].replace("_", "-" if "unforeseen" in name else "_") for word in words]
    own = tuple(f"--{attack}-" for attack in ATTACKS) if name == "unforeseen" else ()
    known = flags_of(command) | {"--help"}
    return [flag for flag in flags if flag.startswith("--") and flag not in known and not flag.startswith(own)]


def test_the_command_reference_is_up_to_date():
    assert REFERENCE["PAGE"].read_text(encoding="utf-8") == REFERENCE["page"](), "run `make docs`"


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {link.attrs["href"] for link in inline("README.md", "link_open")}


def test_commands_are_found_as_a_shell_finds_them():
    script = """
    #SBATCH idadv render
    pip install "idadv[clip]" && .venv/bin/idadv render --n 5 \\
        --out 'a b' # idadv eval
    for i in 0 1; do A=1 idadv search --shard $i/2 [--vote 3] & done; torchrun -m idadv train > log
    """
    assert commands_in("sh", script) == [
        ["render", "--n", "5", "--out", "a b"],
        ["search", "--shard", "0/2", "--vote", "3"],
        ["train"],
    ]


@pytest.mark.parametrize("page", PAGES)
def test_every_block_parses(page):
    for language, text in blocks(page):
        {"python": ast.parse, "toml": tomllib.loads}.get(language, str)(text)
        for words in commands_in(language, text):
            name, command, rest = split(words)
            assert unknown_flags(name, command, rest) == [], words
            if "--help" not in rest:
                assert name in COMMANDS, words
                command.make_context(name, rest)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_named_in_the_text_exist(page):
    for span in inline(page, "code_inline"):
        if re.match(r"idadv [a-z]", span.content):
            for words in commands_in("sh", span.content):
                assert unknown_flags(*split(words)) == [], span.content


@pytest.mark.parametrize("page", PAGES)
def test_links_and_their_anchors_resolve(page):
    broken = []
    for link in inline(page, "link_open", "image"):
        address = urlsplit(unquote(link.attrs.get("href") or link.attrs["src"]))
        target = ((ROOT / page).parent / address.path).resolve() if address.path else ROOT / page
        if not address.scheme and not (
            target.exists() and (not address.fragment or address.fragment in anchors(target))
        ):
            broken.append(address.geturl())
    assert broken == []
