# Builds classify.c against an installed Kiln.
cmake_minimum_required(VERSION 3.18)
project(classify C)

find_package(kiln 1.0 REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE kiln::kiln)
