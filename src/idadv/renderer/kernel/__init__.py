"""The batched kernel: many views of one mesh in each launch, and samples only where they change a pixel.

Dr.Jit's array types depend on the variant, so they are `Any` here. LLVM 15 aborts on `dr.minimum`,
`dr.maximum` and `dr.clip` of floats, and on all that is built on them: use `dr.fmin` and `dr.fmax`.
"""
