// A stand-in for libhiprtc: it compiles kernel source for the host with COMPILE_COMMAND.
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace {

enum Status { kSuccess = 0, kCompilationFailed = 6 };

struct Program {
  std::string source, log, code;
};

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

extern "C" {

// As in every real release.
int hiprtcVersion(int* major, int* minor) { return *major = 9, *minor = 0, kSuccess; }

int hiprtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  return *program = new Program{source}, kSuccess;
}
int hiprtcDestroyProgram(Program** program) { return delete *program, kSuccess; }

int hiprtcCompileProgram(Program* program, int, void*) {
  std::string folder = std::filesystem::temp_directory_path() / "rocal-kernel-XXXXXX";
  if (!mkdtemp(folder.data())) return kCompilationFailed;
  std::ofstream(folder + "/kernel.cpp") << program->source;
  const std::string command = "cd '" + folder + "' && " COMPILE_COMMAND " >log 2>&1";
  const bool compiled = std::system(command.c_str()) == 0;
  program->log = contents(folder + "/log");
  const std::string library = contents(folder + "/kernel.so");
  const uint64_t length = library.size();
  program->code = std::string(reinterpret_cast<const char*>(&length), sizeof length) + library;
  std::filesystem::remove_all(folder);
  return compiled ? kSuccess : kCompilationFailed;
}

int hiprtcGetProgramLogSize(Program* program, size_t* size) {
  return *size = program->log.size(), kSuccess;
}
int hiprtcGetProgramLog(Program* program, char* log) {
  return program->log.copy(log, program->log.size()), kSuccess;
}
int hiprtcGetCodeSize(Program* program, size_t* size) {
  return *size = program->code.size(), kSuccess;
}
int hiprtcGetCode(Program* program, char* code) {
  return program->code.copy(code, program->code.size()), kSuccess;
}

}  // extern "C"
