"""The batched kernel: many views of many meshes in each launch, and shadow rays only where they change a pixel.

`batch.py` shows the stages in order.

Dr.Jit's array types depend on the variant, so they are `Any` here. LLVM 15 aborts on `dr.minimum`,
`dr.maximum` and `dr.clip` of floats, and on all that is built on them: use `dr.fmin` and `dr.fmax`.
"""
