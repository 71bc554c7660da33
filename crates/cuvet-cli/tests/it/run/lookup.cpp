// Asks for each name on standard input in every way, and prints which export each answer is.
#include <cuda.h>
#include <dlfcn.h>

#include <iostream>
#include <string>

int main() {
    void* driver = dlopen("libcuda.so", RTLD_NOW);
    auto ask = reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
    auto describe = [](void* address) {
        Dl_info info;
        if (!address || !dladdr(address, &info) || !info.dli_sname) return std::string(address ? "?" : "-");
        bool layer = std::string(info.dli_fname).find("cuvet-run-") != std::string::npos &&
                     std::string(info.dli_fname).find("libcuda") != std::string::npos;
        return info.dli_sname + std::string(layer ? "@layer" : "");
    };
    for (std::string name; std::cin >> name;) {
        std::cout << name << ' ' << describe(dlsym(driver, name.c_str()));
        for (int version : {3020, 11030, 12000, 12090}) {
            for (int flags : {0, 2}) {
                void* address = nullptr;
                if (ask && name.find('_') == std::string::npos) ask(name.c_str(), &address, version, flags, nullptr);
                std::cout << ' ' << describe(address);
            }
        }
        std::cout << '\n';
    }
}
