"""Text extraction from PDF files with poppler."""

import subprocess


def read_pdf_pages(path):
    text = subprocess.run(
        ["pdftotext", "-enc", "UTF-8", path, "-"], capture_output=True, check=True
    )
    return [" ".join(page.split()) for page in text.stdout.decode().split("\f")[:-1]]
