#include "cpu/bindings.h"

namespace rocal {

void bind_records(py::module_&) {}

}  // namespace rocal
