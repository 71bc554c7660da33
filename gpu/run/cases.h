// `PROGRAM CASE` makes one mistake, and `PROGRAM CASE fixed` is its correct twin. Calls that fail are printed.
#pragma once
#include <cstdio>
#include <map>
#include <string>

#define TRY(call) report(#call, call)
static void report(std::string call, int status) {
    if (status) std::printf("%s=%d ", call.substr(0, call.find('(')).c_str(), status);
}

static std::map<std::string, void (*)(bool)> cases;
#define CASE(name)                                                \
    static void name(bool bad);                                   \
    static const bool name##_added = (cases[#name] = name, true); \
    static void name(bool bad)

int main(int argc, char** argv) {
    std::setbuf(stdout, nullptr);
    if (argc < 2) {
        for (auto& entry : cases) std::puts(entry.first.c_str());
        return 0;
    }
    cases.at(argv[1])(argc == 2);
    std::puts("done");
}
