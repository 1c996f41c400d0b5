"""Compares Pinion's declarations of an ABI with the real headers.

Most of these functions write C, whose static assertions `verify` then compiles.
"""

import os
import re
from pathlib import Path

import child
from checkout import ROOT

SOURCE = ROOT / "src"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"

MACROS = """
#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a " differs from " #b);
#define FIELD(ours, theirs, our_field, their_field) \\
  SAME(offsetof(ours, our_field), offsetof(theirs, their_field)) \\
  SAME(sizeof(((ours *)0)->our_field), sizeof(((theirs *)0)->their_field))
#define IS_FLOAT(type) (__builtin_classify_type((type)0) == 8)
"""

# For the entries of our lists of symbols. A typed one stands for a function in each of four types.
ENTRIES = """
#define DECLARE(symbol, parameters) @ symbol @ parameters @
#define PLAIN(field, symbol, result, p) DECLARE(symbol, p)
#define TYPED(field, prefix, real, complex, p) DECLARE(prefix S real, p) \\
  DECLARE(prefix D real, p) DECLARE(prefix C complex, p) DECLARE(prefix Z complex, p)
"""


def cc(text, include, *options):
    folders = (f"-I{folder}" for folder in (SOURCE, ROOT / "include", include))
    return child.run("cc", "-xc", "-", "-w", *folders, *options, stdin=text)


def preprocess(text, include):
    return cc(text, include, "-E", "-P")


def verify(source, include):
    cc(MACROS + source, include, "-fsyntax-only")


def includes(*headers):
    return "".join(f"#include <{header}>\n" for header in headers)


# Functions.


def declared(prelude, include, lists):
    """Our (symbol, parameters) pairs, from lists that are expanded with the macros of ENTRIES."""
    text = preprocess(f"{prelude}{ENTRIES}{lists}\n", include)
    return [(re.sub(r'["\s]', "", s), p) for s, p in re.findall(r"@([^@]*)@ \(([^@]*)\) @", text)]


def type_of(parameter):
    if "*" in parameter or "[" in parameter:
        return "void *"
    words = parameter.split()
    return " ".join(words if len(words) == 1 or words[-1] in ("long", "char") else words[:-1])


def passed_alike(prelude, include, symbols):
    """Each parameter has the size and class that the vendor's prototype gives."""
    assert symbols
    prototypes = dict(reversed(re.findall(r"\b(\w+)\s*\(([^()]*)\)", preprocess(prelude, include))))
    checks = ""
    for symbol, parameters in symbols:
        ours, theirs = parameters.split(","), (prototypes[symbol].strip() or "void").split(",")
        assert len(ours) == len(theirs), symbol
        for a, b in zip(map(type_of, ours), map(type_of, theirs), strict=True):
            if a == b:
                continue
            classes = f"(IS_FLOAT({a}) == IS_FLOAT({b}))"
            checks += f'_Static_assert(sizeof({a}) == sizeof({b}) && {classes}, "{symbol}");\n'
    return checks


def same_functions(prelude, include, libraries):
    """The same for the lists PN_<library>_SYMBOLS."""
    lists = " ".join(f"PN_{x}_SYMBOLS({'TYPED' if 'TYPED' in x else 'PLAIN'})" for x in libraries)
    return passed_alike(prelude, include, declared(prelude, include, lists))


# Constants and structs.


def same_struct(ours, theirs, members):
    """`members` pairs the names of those that must lie at the same offsets."""
    offsets = (
        f"SAME(offsetof({ours}, {a}), offsetof({theirs}, {b}))\n" for a, b in members.items()
    )
    return f"SAME(sizeof({ours}), sizeof({theirs}))\n" + "".join(offsets)


def same_fields(ours, theirs, body):
    """Each member that the body of our struct declares, but for unused ones."""
    plain = re.sub(r"\(\*(\w+)\)\([^;]*\)|//.*", r"\1", body)  # Function pointers and comments.
    names = re.findall(r"\b(?!unused)(\w+)(?:\[\d+\])? ?[,;]", plain)
    return "".join(f"FIELD({ours}, {theirs}, {name}, {name})\n" for name in names)


def same_names(header, partial=(), structs=r"\w+_t"):
    """A header's constants, and its structs that match, which keep the vendor's names.

    A struct among `partial` has only the first members of the vendor's.
    """
    text = (SOURCE / header).read_text()
    checks = [f"SAME(PN_{name}, {name})\n" for name in re.findall(r"PN_(\w+) = [-\d]", text)]
    for body, name in re.findall(
        rf"struct \{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}} pn_({structs});", text
    ):
        checks += [] if name in partial else [same_struct(f"pn_{name}", name, {})]
        checks.append(same_fields(f"pn_{name}", name, body))
    assert checks
    return "".join(checks)


def macro_structs(text, macro):
    """The name, upstream name and body of each struct that `macro(name, upstream, body)` makes."""
    text = re.sub(r"#(include|pragma).*", "", text)
    text = re.sub(rf"(#define {macro}\(.*?\)).*", r"\1 @name upstream __VA_ARGS__@", text)
    structs = re.findall(r"@(\w+) (\w+) ([^@]*)@", preprocess(text, SOURCE))
    assert structs
    return structs


def same_transforms(prefix, inverse):
    """The kinds of FFT, which cuFFT and hipFFT number alike."""
    names = re.findall(r"PN_FFT_(\w+) = ", (SOURCE / "device/gpu/fft.h").read_text())
    checks = "".join(f"SAME(PN_FFT_{name}, {prefix}_{name})\n" for name in names)
    return f"{checks}SAME(-PN_FFT_FORWARD, {prefix}_{inverse})\n"
