// Puts rocal._native together from the other files in this folder.
#include "cpu/bindings/bindings.h"

PYBIND11_MODULE(_native, module) {
  rocal::bind_destructors(module);
  rocal::bind_threads(module);
  rocal::bind_random(module);
  rocal::bind_files(module);
  rocal::bind_list_file(module);
  rocal::bind_record_formats(module);
  rocal::bind_records(module);
  rocal::bind_members(module);
  rocal::bind_coco(module);
  rocal::bind_boxes(module);
  rocal::bind_npy(module);
  rocal::bind_work(module);
  rocal::bind_array_work(module);
  rocal::bind_sounds(module);
  rocal::bind_codecs(module);
  rocal::bind_tables(module);
  rocal::bind_gpu_decoding(module);
  rocal::bind_gpu(module);
  rocal::bind_video(module);
  rocal::bind_dlpack(module);
}
