"""Special functions, quadrature and interpolation. Tables are built once on the host."""
