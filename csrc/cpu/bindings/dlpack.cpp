// DLPack capsules, in both the versioned form and the one before version 1.
#include <cstdint>

#include "cpu/bindings/bindings.h"

namespace rocal {
namespace {

using Dims = std::vector<int64_t>;

struct DlTensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t type_code, type_bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // In elements. Null means row-major.
  uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* kCapsuleName = "dltensor";
  DlTensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1, kIsCopied = 2;
  uint32_t major = 1, minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  DlTensor tensor;
};

// Keeps an exported tensor's memory alive. The consumer may release it from any thread, even while
// the interpreter exits.
template <class Managed>
struct Loan {
  Managed managed{};
  Dims shape, strides;
  py::object owner;

  static void give_back(Managed* managed) {
    if (!python_is_alive()) return;
    WithGil locked;
    py::error_scope keep_pending_exception;
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(managed->context));
    drop(loan->owner);
  }

  // A consumer renames the capsule when it takes the tensor over.
  static void destroy_capsule(PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::kCapsuleName)) return;
    give_back(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName)));
  }
};

template <class Managed>
py::object lend(py::object owner, Managed managed, DlTensor tensor, Dims shape) {
  auto* loan = new Loan<Managed>{managed, shape, Dims(shape.size(), 1), std::move(owner)};
  for (size_t axis = shape.size(); axis-- > 1;) {
    loan->strides[axis - 1] = loan->strides[axis] * shape[axis];
  }
  tensor.ndim = shape.size();
  tensor.shape = loan->shape.data();
  tensor.strides = loan->strides.data();
  loan->managed.tensor = tensor;
  loan->managed.context = loan;
  loan->managed.deleter = Loan<Managed>::give_back;
  return py::reinterpret_steal<py::object>(
      PyCapsule_New(&loan->managed, Managed::kCapsuleName, Loan<Managed>::destroy_capsule));
}

py::object export_dlpack(py::object owner, uint64_t address, std::pair<int, int> device,
                         std::pair<uint8_t, uint8_t> type, Dims shape, bool versioned,
                         bool copied) {
  DlTensor tensor{};
  tensor.data = reinterpret_cast<void*>(address);
  std::tie(tensor.device_type, tensor.device_id) = device;
  std::tie(tensor.type_code, tensor.type_bits) = type;
  tensor.lanes = 1;
  if (!versioned) return lend(owner, Unversioned{}, tensor, shape);
  Versioned managed{};
  managed.flags = copied ? Versioned::kIsCopied : 0;
  return lend(owner, managed, tensor, shape);
}

// (address, (type code, bits), shape, strides or None, read-only). The capsule keeps the memory.
py::tuple inspect_dlpack(py::capsule capsule) {
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), Versioned::kCapsuleName);
  if (!versioned && !PyCapsule_IsValid(capsule.ptr(), Unversioned::kCapsuleName)) {
    throw py::buffer_error("__dlpack__ did not return a fresh DLPack capsule");
  }
  const DlTensor& tensor = versioned ? capsule.get_pointer<Versioned>()->tensor
                                     : capsule.get_pointer<Unversioned>()->tensor;
  std::optional<Dims> strides;
  if (tensor.strides) strides = Dims(tensor.strides, tensor.strides + tensor.ndim);
  return py::make_tuple(
      reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset,
      py::make_tuple(int{tensor.type_code}, tensor.type_bits * tensor.lanes),
      Dims(tensor.shape, tensor.shape + tensor.ndim), strides,
      versioned && capsule.get_pointer<Versioned>()->flags & Versioned::kReadOnly);
}

}  // namespace

void bind_dlpack(py::module_& module) {
  module.def("export_dlpack", export_dlpack);
  module.def("inspect_dlpack", inspect_dlpack);
}

}  // namespace rocal
