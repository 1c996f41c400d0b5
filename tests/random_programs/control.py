"""Programs that are mostly loops and branches, to try how the planner shares memory between them.

Nearly all values have one type, so any of them can be handed on as any carry or result.
"""

from collections.abc import Sequence

import numpy as np

from .builder import Builder
from .program import Function, Program, Value

Values = tuple[Value, ...]
SHAPES = ((2,), (8,), (32,), (4, 8), (2, 16), (33,), (20, 20), (70, 70), (3000,))


def array(b: Builder) -> Value:
    return b.pick(lambda x: x.shape)


def number(b: Builder, limit: int) -> str:
    """An expression for a scalar below the limit: from data, or from a trip number."""
    x = b.pick()
    return f"({x}.ravel()[{b.randrange(x.example.size)}] % {limit})"


def update(b: Builder, x: Value, y: Value) -> Value:
    starts = f"({number(b, x.shape[0])}, {'jnp.int32(0), ' * (len(x.shape) - 1)})"
    added = f"jnp.max({y})" if b.chance(0.7) else 1
    return b.emit(f"lax.dynamic_update_slice({x}, {y}[:1] + {added}, {starts})")


def compute(b: Builder, x: Value, y: Value) -> Value:
    if b.chance(0.3):
        return update(b, x, y)
    forms = (
        f"{x} * 3 + {b.pick()}",
        f"{x} - {y}.T" if x.shape == x.shape[::-1] and x.shape[1:] else f"{x} - {y}[::-1]",
        f"{x} + jnp.sum({y}, dtype='int32')",
        f"jnp.sort({x} * 77777777 + {y}, -1)",  # Control flow around a sort runs as commands.
    )
    return b.emit(b.choices(forms, (2, 1, 2, 3))[0])


def grow(b: Builder, count: int) -> None:
    for _ in range(count):
        if b.chance((0.4, 0.3, 0.1, 0)[b.depth]):
            b.choice(CONTROL)(b, draw_states(b))
        else:
            compute(b, array(b), array(b))


def advance(b: Builder, states: Sequence[Value]) -> list[Value]:
    """New values for `states`: each as it was, another value, or one made from it."""
    results = list(states)
    if b.chance((0, 0.5, 0.15, 0)[b.depth]):  # They go straight into control flow of their own.
        results = list(b.choice(CONTROL)(b, tuple(states)))
    grow(b, b.randint(0, 2))
    for i, state in enumerate(results):
        way = b.random()
        if way < 0.3:
            results[i] = array(b)
        elif way < 0.5:
            results[i] = compute(b, array(b), array(b))
        elif way < 0.7:
            results[i] = compute(b, state, array(b))
    if len(states) > 1 and b.chance(0.5):  # One's old value is needed after its new one is there.
        i, other = b.sample(range(len(states)), 2)
        results[i] = b.emit(f"jnp.sort({compute(b, states[other], states[other])}, -1)")
        results[other] = b.emit(f"jnp.sort({results[i]} + {states[i]}, -1)")
    return results


def draw_states(b: Builder) -> Values:
    return tuple(array(b) for _ in range(b.choice((1, 2, 2, 3))))


def body_for(b: Builder, states: Sequence[Value], trips: int, extra: int = 0) -> Function:
    """It takes a number and the states, and returns the states and `extra` values more."""
    examples = [np.int32(1), *(state.example for state in states)]
    return b.function(
        examples, trips, lambda _, *xs: advance(b, xs) + [array(b) for _ in range(extra)]
    )


def scan(b: Builder, states: Values) -> Values:
    trips = b.choice((2, 3) if b.depth else (2, 3, 8, 9))
    body = body_for(b, states, trips, extra=1)
    step = f"lambda *xs: {body.name}(xs[-1], *xs[:-1])"
    numbers = f"(jnp.arange({trips}, dtype='int32'),)"
    *finals, stack = b.emit_many(
        f"scan({step}, {states}, {numbers}, {trips}, {b.chance(0.3)})", body
    )
    b.visible.remove(stack)
    b.emit(f"jnp.sum({stack}, 0, dtype='int32')")
    return tuple(finals)


def loop(b: Builder, states: Values) -> Values:
    most = b.choice((2, 3, 10 - 3 * b.depth))
    body = body_for(b, states, most)
    return b.emit_many(f"loop({body.name}, {number(b, most + 1)}, {states})", body)


def search(b: Builder, states: Values) -> Values:
    """A loop whose test reads arrays, which it may also carry."""
    most = 4
    examples = [state.example for state in states]

    def digest(*_: Value) -> list[Value]:
        grow(b, b.chance(0.2))
        x = b.choice([x for x in b.visible if x.shape]) if b.chance(0.5) else array(b)
        total = f"jnp.sum({x}[::-1] * {array(b)} >> 2, dtype='int32') % 3"
        return [b.emit(f"{total if b.chance(0.7) else number(b, 3)} > 0")]

    test, body = b.function(examples, most, digest), body_for(b, states, most)
    return b.emit_many(f"search({test.name}, {body.name}, {most}, {states})", test, body)


def switch(b: Builder, states: Values) -> Values:
    count = b.choice((2, 2, 3))
    examples = [state.example for state in states]
    branches = [
        b.function(examples, 1, lambda *xs: xs if b.chance(0.35) else advance(b, xs))
        for _ in range(count)
    ]
    names = ", ".join(branch.name for branch in branches)
    return b.emit_many(f"lax.switch({number(b, count)}, [{names}], *{states})", *branches)


CONTROL = (scan, loop, search, switch, switch, switch)


def generate_control(seed: int) -> Program:
    b = Builder(seed)
    b.work = 1 << 30
    shape = b.choice(SHAPES)
    arguments = tuple(b.argument(shape, "int32") for _ in range(b.randint(2, 3)))
    if b.chance(0.6):  # Nothing reads an argument after this, so it may be updated in place.
        update(b, b.arguments.pop(), array(b))
    grow(b, b.choice((0, 0, 1, 2)))
    finals = b.choice((scan, loop, search))(b, draw_states(b))
    grow(b, b.randint(0, 1))
    results = [*finals, b.visible[-1], *(array(b) for _ in range(b.randint(0, 2)))]
    main = Function("main", arguments, tuple(b.statements), tuple(results))
    return Program(main, frozenset(x for x in arguments if b.chance(0.7))).pruned()
