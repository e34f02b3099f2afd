"""The paper's variable-selection example."""
