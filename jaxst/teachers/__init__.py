"""An LLM as a source of labels: its settings, prompt, client and journal, and which rows to ask."""
