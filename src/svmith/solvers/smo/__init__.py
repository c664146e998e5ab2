"""Sequential minimal optimization (SMO), compiled.

Calls go one way: `driver`, `path`, `shrinking`, `decomposition`, and from there `working_set`,
`subproblem` with `newton`, and the kernel operator. `state` holds the records that they share.
"""
