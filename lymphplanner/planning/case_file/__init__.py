"""The case file: a zip archive of `case.json` and the packed masks. The CT stays outside."""
