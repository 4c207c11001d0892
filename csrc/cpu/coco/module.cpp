#include "cpu/bindings.h"

namespace rocal {

void bind_coco(py::module_&) {}

}  // namespace rocal
