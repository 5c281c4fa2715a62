"""Limits on input size. Real data stays far below them, so reaching one suggests a misread."""

MAX_TEXT_CHARS = 1_000_000
MAX_LINE_CHARS = 64_000_000
MAX_CLASSES = 10_000
MAX_NESTING = 100
