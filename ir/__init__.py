"""The typed SSA form that every stage shares."""
