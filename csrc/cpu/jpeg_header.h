// The marker segments of a JPEG file, up to its first scan.
#pragma once

#include "cpu/image_header.h"

namespace rocal {

// Sets the size, orientation and scan. Throws BadSample if the file is malformed or not whole.
void read_jpeg_header(Bytes file, ImageHeader& header);

}  // namespace rocal
