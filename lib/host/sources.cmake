find_package(Threads REQUIRED)
target_link_libraries(hpclaunch PRIVATE Threads::Threads)
target_sources(hpclaunch PRIVATE
  host/checkout.cpp host/descriptor.cpp host/git.cpp host/gitignore.cpp host/local_host.cpp
  host/process.cpp)
