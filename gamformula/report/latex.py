"""Turn text into LaTeX that pdflatex sets with no packages.

Greek letters and common symbols are set as mathematics. Other scripts are left to the document's own fonts.
"""

import unicodedata

_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "*": "{*}",  # after a line break, a bare star or bracket would be read as its option
    "[": "{[}",
}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
_SYMBOLS = {
    **{chr(0x3B1 + at): name for at, name in enumerate(_GREEK.split())},
    **{chr(0x391 + at): name for at, name in enumerate(_CAPITALS.split()) if name != "-"},
    "\N{MICRO SIGN}": "mu",
    "\N{INCREMENT}": "Delta",
    "\N{GREEK THETA SYMBOL}": "vartheta",
    "\N{GREEK PHI SYMBOL}": "phi",
    "\N{GREEK LUNATE EPSILON SYMBOL}": "epsilon",
    "\N{MINUS SIGN}": "-",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "√": "surd",
    "∂": "partial",
}
_ACCENTS = {"\N{COMBINING ACUTE ACCENT}": "acute", "\N{COMBINING DIAERESIS}": "ddot"}


def escape(text: str) -> str:
    """Return text on one line, with every character spelled so that it is set as itself."""
    return "".join(map(_spelled, unicodedata.normalize("NFC", " ".join(text.split()))))


def _spelled(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character in _SYMBOLS:
        name = _SYMBOLS[character]
        return f"\\ensuremath{{\\{name}}}" if len(name) > 1 else f"\\ensuremath{{\\mathrm{{{name}}}}}"
    kind, _, _ = unicodedata.decomposition(character).partition(" ")
    if kind in ("<super>", "<sub>"):
        command = "textsuperscript" if kind == "<super>" else "textsubscript"
        return f"\\{command}{{{escape(unicodedata.normalize('NFKD', character))}}}"
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base not in _SYMBOLS or not set(accents) <= _ACCENTS.keys():
        return character
    spelled = _spelled(base)
    for accent in accents:
        spelled = f"\\ensuremath{{\\{_ACCENTS[accent]}{{{spelled}}}}}"
    return spelled
