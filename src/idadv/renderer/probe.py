"""Trace one ray with a JIT backend. It is run as a program, since a missing library or a bad one may abort it."""

import sys


def trace_a_ray(backend: str) -> str:
    """In Mitsuba's current variant. Returns the backend's name and version."""
    import drjit as dr
    import mitsuba as mi

    scene = mi.load_dict({"type": "scene", "box": {"type": "cube"}})
    hit = scene.ray_intersect_preliminary(mi.Ray3f(mi.Point3f(0.1, 0.2, -3), mi.Vector3f(0, 0, 1)))
    if not dr.allclose(dr.fmax(hit.t, 0), 2):
        raise RuntimeError("a test ray came back wrong")
    version = dr.detail.llvm_version() if backend == "llvm" else dr.detail.cuda_version()
    return f"{backend.upper()} {'.'.join(map(str, version))}"


def main(backend: str) -> None:
    import drjit as dr
    import mitsuba as mi

    if backend == "llvm" and not dr.has_backend(dr.JitBackend.LLVM):
        sys.exit("libLLVM is missing, too old, or does not load")
    mi.set_variant(f"{backend}_ad_rgb")
    print(trace_a_ray(backend))


if __name__ == "__main__":
    main(sys.argv[1])
