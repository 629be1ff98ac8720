"""The interface that `feedgym_baselines` and `feedgym_training` are built on.

They import only `feedgym`, `feedgym.metrics`, `feedgym.vector` and this package, which CI enforces.
Its modules re-export names, and may change together with those packages in any release.
"""
