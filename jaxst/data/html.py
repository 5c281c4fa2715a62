"""Takes the visible text from an HTML body, such as an e-mail's."""

import re

# A whole page, or a fragment that opens with a block's tag and ends with a tag after closing one.
# A text that only mentions a tag, or quotes code between its sentences, does not match.
BODY_PATTERN = (
    r"(?is)\s*+(?:<\?xml[^>]*+>\s*+|<!--(?>.*?-->)\s*+)*+"
    r"(?:<(?:!doctype html|html)\b[^>]*+>\s*<|<(?:html|head|body|meta|style|div|p|table|center|"
    r"span|font|h[1-6]|ul|ol|blockquote|section|article|br)[\s/>](?=.*</).*>\s*+\Z)"
)
is_html = re.compile(BODY_PATTERN).match


def visible_text(html: str) -> str:
    import inscriptis  # Most files hold no HTML, and need not wait for this import.

    return " ".join(inscriptis.get_text(html).split())
