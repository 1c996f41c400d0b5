"""Programs at the stated limits compile, and those past them are refused at once."""

import pytest

import child

pytestmark = pytest.mark.once

T = "tensor<8xf32>"
SMALL_STACK = [f"--stack={512 << 10}"]
TIGHT = [*SMALL_STACK, f"--as={256 << 20}", "--cpu=5"]


def complaints(program, limits, status=0):
    words = ["prlimit", *limits, child.COMMAND, "explain", "/dev/stdin", "--device", "h100"]
    return child.finish(*words, stdin=program, status=status).stderr


def function(body, result, kind=T, name="main"):
    return f"func.func @{name}(%0: {kind}) -> {kind} {{\n{body}\nreturn {result} : {kind} }}\n"


def chain(count):
    ops = (f"%{n + 1} = stablehlo.tanh %{n} : {T}" for n in range(count))
    return function("\n".join(ops), f"%{count}")


def shaped(*dims):
    kind = f"tensor<{'x'.join(map(str, dims))}xf32>"
    return function(f"%1 = stablehlo.tanh %0 : {kind}", "%1", kind)


def branches(depth):
    opening = '%r{0} = "stablehlo.case"(%i) ({{\n'
    closing = f"stablehlo.return %r{{1}} : {T} }}}}) : (tensor<i32>) -> {T}\n"
    body = "".join(opening.format(d) for d in range(depth))
    body += f"%r{depth} = stablehlo.tanh %0 : {T}\n"
    body += "".join(closing.format(d, d + 1) for d in reversed(range(depth)))
    return function("%i = stablehlo.constant dense<0> : tensor<i32>\n" + body, "%r0")


def calls(depth, fan_out):
    text = function(f"%1 = stablehlo.tanh %0 : {T}", "%1", name=f"f{depth}")
    for d in range(depth):
        ops = (f"%{n + 1} = call @f{d + 1}(%{n}) : ({T}) -> {T}" for n in range(fan_out))
        text += function("\n".join(ops), f"%{fan_out}", name=f"f{d}" if d else "main")
    return text


def test_a_chain_of_a_million_ops_needs_no_deep_stack():
    assert complaints(chain(1_000_000), SMALL_STACK) == ""


@pytest.mark.parametrize(
    "program",
    [shaped(*[2] * 32), branches(64), calls(256, 1)],
    ids=["rank", "regions", "calls"],
)
def test_a_program_at_a_limit_compiles(program):
    assert complaints(program, TIGHT) == ""


PAST_LIMITS = {
    "a rank above 32": shaped(*[1] * 33),
    "more than 2^48 bytes": shaped(1 << 30, 1 << 30),
    "regions nest more than 64": branches(100_000),
    "calls nest more than 256": calls(20_000, 1),
    "with its calls inlined": calls(200, 2),
    "recursion": function(f"%1 = call @main(%0) : ({T}) -> {T}", "%1"),
    "nest too deeply": function(f"%1 = stablehlo.tanh %0 {{a = {'[' * 1_000_000}", "%1"),
}


@pytest.mark.parametrize("message", PAST_LIMITS)
def test_a_program_past_a_limit_is_refused_in_little_time_and_memory(message):
    assert message in complaints(PAST_LIMITS[message], TIGHT, status=1)


def test_a_chain_of_shuffles_does_not_swell_its_index():
    def shuffle(n, rows):
        matrix, turned = f"tensor<{rows}x{210 // rows}xf32>", f"tensor<{210 // rows}x{rows}xf32>"
        return f"""%m{n} = stablehlo.reshape %{n} : ({flat}) -> {matrix}
          %t{n} = stablehlo.transpose %m{n}, dims = [1, 0] : ({matrix}) -> {turned}
          %{n + 1} = stablehlo.reshape %t{n} : ({turned}) -> {flat}"""

    flat = "tensor<210xf32>"
    ops = (shuffle(n, rows) for n, rows in enumerate([6, 10, 14] * 20))
    assert complaints(function("\n".join(ops), "%60", flat), TIGHT) == ""
