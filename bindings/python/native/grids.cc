// The grids that map positions to cells.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/module.h"
#include "mirrorbus/grid.h"

namespace mirrorbus::python {

namespace {

template <size_t N>
void BindGrid(nb::module_& module, const char* name) {
  using Position = typename Grid<N>::Position;
  nb::class_<Grid<N>>(module, name)
      .def("__init__",
           [](Grid<N>* self, double side) { new (self) Grid<N>(Check(Grid<N>::Create(side))); })
      .def("cell_at", &Grid<N>::CellAt)
      .def_static("cell_of", &Grid<N>::CellOf)
      .def_static("coordinates_of", &Grid<N>::CoordinatesOf)
      .def("within", [](const Grid<N>& self, const Position& position, double distance) {
        return Check(self.Within(position, distance));
      });
}

}  // namespace

void BindGrids(nb::module_& module) {
  BindGrid<2>(module, "Grid2");
  BindGrid<3>(module, "Grid3");
}

}  // namespace mirrorbus::python
