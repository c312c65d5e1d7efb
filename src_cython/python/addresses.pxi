# Where the C-level API lies, for the doors that cannot cimport it.

API_VERSION = FLR_API_VERSION


def api_addresses():
    """Return each function's address by name, in the order of the C header's table."""
    return {
        "api_version": <size_t>flr_api_version,
        "message": <size_t>flr_message,
        "workspace_size": <size_t>flr_workspace_size,
        "ols": <size_t>flr_ols,
        "ridge": <size_t>flr_ridge,
        "moments_size": <size_t>flr_moments_size,
        "add_moments": <size_t>flr_add_moments,
        "merge_moments": <size_t>flr_merge_moments,
        "read_moments": <size_t>flr_read_moments,
        "cholesky": <size_t>flr_cholesky,
        "cholesky_solve": <size_t>flr_cholesky_solve,
    }
