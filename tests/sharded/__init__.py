"""Sharded programs for the tests of the partitioner and of collectives."""

import jax


def per_device(function, mesh, **jit_options):
    """`function` on each device. Arguments and results lead with the dimensions of the mesh."""
    spec, rank = jax.P(*mesh.axis_names), len(mesh.axis_names)

    def local(*blocks):
        results = function(*(x[(0,) * rank] for x in blocks))
        return jax.tree.map(lambda y: y[(None,) * rank], results)

    mapped = jax.shard_map(local, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return jax.jit(mapped, **jit_options)
