# A user's project, which package_test.py builds against an installed Peerloom.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(peerloom 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE peerloom::peerloom)
