"""Neural-network functions. Each takes traced arrays or NumPy arrays; `fusecl.nn` names the public ones."""
