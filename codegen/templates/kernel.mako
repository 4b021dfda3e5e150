// ${", ".join(operations)}
__kernel __attribute__((reqd_work_group_size(${local_size}, 1, 1)))
void ${name}(${", ".join(parameters)}) {
    ${body}
}
