//! Rules about kernel calls from PyCUDA and CuPy.
