"""Drawing. Nothing here is imported until a plot is asked for, so matplotlib stays optional."""

try:
    import matplotlib  # noqa: F401
except ImportError as missing:
    raise ImportError('plots need matplotlib. Install it with: pip install "gamformula[plot]"') from missing
