"""The compiled simulator. Each directory imports only those listed after it.

mechanisms  optional user behaviour, one module each
stages      a round: activate, retrieve, featurize, (score), serve, respond, record, measure
features    the columns of the observation
metrics     the values of the info dictionary
retrieval   candidate generators, which the settings call pools
state       the tables, and the declaration of hooks, generators, features and metrics
lowlevel    JIT compilation, SIMD, random numbers and data structures
"""
