#include "machine/asm.inc"

#define VMCS_HOST_RSP 0x6c14
#define VMCS_HOST_RIP 0x6c16
#define INVALIDATE_ALL_CONTEXTS 2

/* enum vmx_run_result */
#define RUN_EXITED 0
#define RUN_REFUSED 1
#define RUN_NMI 2

/* A VMX instruction has succeeded if it leaves both CF and ZF clear. */
.macro ON_ADDRESS name, instruction
FUNCTION \name
	push %rdi
	\instruction (%rsp)
	seta %al
	pop %rdi
	ret
.endm

ON_ADDRESS vmx_on, vmxon
ON_ADDRESS vmx_clear, vmclear
ON_ADDRESS vmx_make_current, vmptrld

.macro INVALIDATE_ALL name, instruction
FUNCTION \name
	push $0
	push $0
	mov $INVALIDATE_ALL_CONTEXTS, %eax
	\instruction (%rsp), %rax
	jbe broken
	add $16, %rsp
	ret
.endm

INVALIDATE_ALL vmx_invalidate_all_ept, invept
INVALIDATE_ALL vmx_invalidate_all_vpids, invvpid

FUNCTION vmcs_read
	mov %edi, %edi
	vmread %rdi, %rax
	jbe broken
	ret

FUNCTION vmcs_write
	mov %edi, %edi
	vmwrite %rsi, %rdi
	jbe broken
	ret

/* Only a bug of ours gets here. The trap handler says so. */
broken:
	ud2

FUNCTION vmx_run
	PUSH_CALLEE_SAVED
	push %rdi
	push %rsi
	push %rdx
	mov $VMCS_HOST_RSP, %eax
	vmwrite %rsp, %rax
	mov $VMCS_HOST_RIP, %eax
	lea exited(%rip), %rdx
	vmwrite %rdx, %rax
	mov %rdi, %rax
	LOAD_GUEST_REGISTERS

	/*
	 * An NMI between this check and the entry would wait for the guest's next exit, which for dom0
	 * may never come. So the NMI handler sends anything that it finds in here back to the start.
	 */
	.globl nmi_restart_begin, nmi_restart_end
nmi_restart_begin:
	mov (%rsp), %rax
	cmpb $0, (%rax)
	jne saw_nmi
	mov 16(%rsp), %rax
	DEFEND_ENTRY
	cmpb $0, 8(%rsp)
	mov (%rax), %rax
	je launch
	vmresume
	jmp refused
launch:
	vmlaunch
nmi_restart_end:
refused:
	mov $RUN_REFUSED, %eax
	jmp return
saw_nmi:
	mov $RUN_NMI, %eax
	jmp return

exited:
	mov %rax, (%rsp)
	mov 16(%rsp), %rax
	SAVE_GUEST_REGISTERS
	mov (%rsp), %rcx
	mov %rcx, (%rax)
	DEFEND_EXIT
	mov $RUN_EXITED, %eax
return:
	add $24, %rsp
	POP_CALLEE_SAVED
	ret
