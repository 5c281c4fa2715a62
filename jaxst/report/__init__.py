"""What a finished run tells its user: scores, a verdict, the audit tables and `report.html`."""
