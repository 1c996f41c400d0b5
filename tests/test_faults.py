"""A process under faults, Ctrl-C, fork and exit. Each is a child, with a limit on its time."""

import signal
import subprocess
import sys
import textwrap
import time

import pytest

import child
import ffi
from backend import BACKEND, ON_GPU
from child import run_jax

SECONDS_TO_END = 20

# Each way to wait for the results of `culprit`, and of a program that reads them.
WAITERS = """
    @jax.jit
    def bystander(x):
        return x + 1

    x = bystander(np.ones(1000, np.float32))
    first = culprit(x)
    ways = [jax.block_until_ready, np.asarray, lambda y: np.asarray(bystander(y))]
    ways.append(lambda y: jax.device_put(y, y.sharding.with_memory_kind("pinned_host")).item(0))
    for way in reversed(ways):
        try:
            way(first)
        except jax.errors.JaxRuntimeError as error:
            print(repr(str(error)))
"""


@pytest.mark.skipif(not ON_GPU, reason="runtime_test imitates this elsewhere")
@pytest.mark.parametrize("ticks", [0, 10**9])
def test_a_kernel_fault_reaches_every_waiter_and_names_the_program(ticks, tmp_path):
    path = ffi.build("null_store", tmp_path)
    code = f"""
    import ctypes
    handler = jax.ffi.pycapsule(ctypes.CDLL("{path}").null_store)
    jax.ffi.register_ffi_target("null_store", handler, "CUDA")

    @jax.jit
    def culprit(x):
        return jax.ffi.ffi_call("null_store", x)(x, ticks=np.int64({ticks}))
    """
    errors = run_jax(code + WAITERS)
    assert len(errors) == 4
    assert all("jit_culprit" in error and "ILLEGAL_ADDRESS" in error for error in errors)


def test_a_failing_callback_reaches_every_waiter_and_names_the_program():
    code = """
    def refuse(_):
        raise ValueError("no thank you")

    @jax.jit
    def culprit(x):
        return jax.pure_callback(refuse, x, x)
    """
    *errors, afterwards = run_jax(code + WAITERS + "\n    print(bystander(x)[0])")
    assert len(errors) == 4
    assert all("jit_culprit" in error and "no thank you" in error for error in errors)
    assert afterwards == "3.0"


def endless(body):
    return f"jax.lax.while_loop(lambda x: x[0] > -9, lambda x: {body}, x)"


# What a function of x returns, and how the process then waits for f(x).
ENDLESS = {
    "in one kernel": (endless("jnp.sin(x)"), "print(f(x))"),
    "in a graph": (endless("jnp.sort(jnp.sin(x))"), "jax.jit(lambda x: f(x))(x).item(0)"),
    "driven by the host": (endless("jnp.sin(jnp.linalg.eigvalsh(jnp.diag(x)))"), "f(x).item(0)"),
    "with a callback": (endless("(jax.debug.callback(abs, x), jnp.sin(x))[1]"), "f(x).item(0)"),
    "counted": ("jax.lax.fori_loop(0, 2**31 - 1, lambda _, x: jnp.sort(-x), x)", "print(f(x))"),
    "called again": (endless("jnp.sin(jnp.linalg.eigvalsh(jnp.diag(x)))"), "while True: x = f(x)"),
    "at exit": (endless("jnp.sin(x)"), "y = f(x)"),
}


@pytest.mark.skipif(BACKEND == "sim", reason="as on the host")
@pytest.mark.parametrize("loop", ENDLESS)
def test_ctrl_c_ends_a_wait_for_an_endless_loop(loop):
    result, wait = ENDLESS[loop]
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.
        x, f = jnp.ones(64), jax.jit(lambda x: {result})
        f.lower(x).compile()
        print("ready", flush=True)
        {wait}
    """
    command = [sys.executable, "-c", child.PRELUDE + textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(1.5)
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
            assert process.wait(SECONDS_TO_END) == -signal.SIGINT
        finally:
            process.kill()


def test_exit_waits_for_callbacks_in_flight():
    code = """
        import time

        def slowly(x):
            time.sleep(0.3)
            print("called back")
            return x

        y = jax.jit(lambda x: jax.pure_callback(slowly, x, x))(1)
        print("ending")
    """
    assert run_jax(code) == ["ending", "called back"]


def test_a_forked_child_gets_errors_and_ends_cleanly():
    code = """
        import multiprocessing, os, signal, sys, threading, warnings
        warnings.simplefilter("ignore")
        called, released = threading.Event(), threading.Event()

        def hold(x):
            called.set()
            released.wait()
            return x

        step, x = jax.jit(lambda x: x + 1), jnp.ones(4)
        done = step(x).block_until_ready()
        held = jax.jit(lambda x: jax.pure_callback(hold, x, x))(x)
        called.wait()  # Until then its thread may hold one of Python's own locks.
        uses = [lambda: step(x), lambda: np.asarray(done), held.block_until_ready]
        uses += [lambda: jax.device_put(np.ones(3)), jax.jit(jnp.sin).lower(x).compile]
        if not os.fork():
            signal.alarm(60)
            for use in uses:
                try:
                    use()
                except (ValueError, jax.errors.JaxRuntimeError) as error:
                    print("after fork" in str(error))
            sys.exit()
        print(os.wait()[1])
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(np.square, range(4)))
        released.set()
        print(step(held))
    """
    assert run_jax(code) == ["True"] * 5 + ["0", "0 1 4 9", "[2. 2. 2. 2.]"]
