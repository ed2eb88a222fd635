"""The files that users write: tables, questions, predictions and imported OCR."""
