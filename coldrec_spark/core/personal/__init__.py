"""The personal job without Spark: its settings, model, encoders, reasons and learning."""
