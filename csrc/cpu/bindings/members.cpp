// Reads a batch of files out of archives. Each table has a member for each of the batch's rows.
#include "cpu/bindings/bindings.h"
#include "cpu/formats/member.h"
#include "cpu/runtime/scratch.h"

namespace rocal {
namespace {

std::unique_ptr<JobHandle> read_members(py::object archives, Table<Member> members, Table<i64> rows,
                                        py::object arena, Table<EncodedSample> samples,
                                        py::object owned) {
  auto work = [archives = archives.cast<OpenFiles*>(), members = members.data(), rows = rows.data(),
               arena = arena.cast<Arena*>(), samples = samples.mutable_data()](int i) {
    const Member& member = members[rows[i]];
    check_readable(member);
    thread_local Scratch scratch;
    const i64 room = member.span + Arena::kAlignment;
    Arena stored(scratch.take(room), room);
    EncodedSample read;
    archives->read(member.archive, member.offset, member.span, stored, read);
    unpack_file(Bytes(stored.data(), member.span), member, *arena, samples[rows[i]]);
  };
  return std::make_unique<JobHandle>(
      rows.size(), work, py::make_tuple(archives, members, rows, arena, samples, owned));
}

// For members that have been fetched. See copy_files.
std::unique_ptr<JobHandle> unpack_members(Table<i64> spans, Table<Member> members, Table<i64> rows,
                                          py::object arena, Table<EncodedSample> samples,
                                          py::object owned) {
  auto work = [spans = spans.data(), members = members.data(), rows = rows.data(),
               arena = arena.cast<Arena*>(), samples = samples.mutable_data()](int i) {
    check_readable(members[rows[i]]);
    unpack_file(span_at(spans, rows[i]), members[rows[i]], *arena, samples[rows[i]]);
  };
  return std::make_unique<JobHandle>(rows.size(), work,
                                     py::make_tuple(spans, members, rows, arena, samples, owned));
}

}  // namespace

void bind_members(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Member, archive, offset, span, packed_size, size, checksum, method);
  module.attr("MEMBER") = py::dtype::of<Member>();
  module.attr("BARE") = i64{Member::kBare};
  module.attr("ENCRYPTED") = i64{Member::kEncrypted};
  module.def("read_members", read_members);
  module.def("unpack_members", unpack_members);
}

}  // namespace rocal
