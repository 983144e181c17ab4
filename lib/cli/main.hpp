#pragma once

namespace interlink::cli {

/// Reads the command line, runs the command and returns its exit code.
int main(int argc, char** argv);

}  // namespace interlink::cli
